from statblitz._runtime.tour import main

if __name__ == "__main__":
    main()
