cmake_minimum_required(VERSION 3.20)
project(statblitz_example LANGUAGES CXX)

find_package(statblitz REQUIRED)
add_executable(example main.cpp)
target_link_libraries(example PRIVATE statblitz::core)

find_package(BLAS QUIET)
if(BLAS_FOUND)
  target_compile_definitions(example PRIVATE HAVE_BLAS)
  target_link_libraries(example PRIVATE BLAS::BLAS)
endif()

add_executable(predict predict.cpp)
target_link_libraries(predict PRIVATE statblitz::core)
