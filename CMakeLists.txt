cmake_minimum_required(VERSION 3.20)
project(statblitz LANGUAGES CXX)

option(STATBLITZ_PYTHON "Build the Python module as well as the core" ON)
option(STATBLITZ_WERROR "Treat compiler warnings as errors" OFF)

# The kernels are written in GCC's vector extensions, and the rest needs ranges.
set(least_GNU 12)
set(least_Clang 16)
set(least_AppleClang 16)
set(least ${least_${CMAKE_CXX_COMPILER_ID}})
if(MSVC OR (least AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS least) OR (WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU))
  message(FATAL_ERROR "statblitz needs GCC 12, Clang 16 or newer, and on Windows clang++. The compiler is "
    "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. Install one of those and name it, as in CXX=g++-12.")
endif()

find_program(STATBLITZ_CCACHE ccache)
if(STATBLITZ_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this setting ccache passes over all that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${STATBLITZ_CCACHE})
endif()

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_options(-fno-math-errno)
if(STATBLITZ_WERROR)
  add_compile_options(-Wall -Wextra -Werror)
endif()
include_directories(src_cpp python/statblitz/include)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src_cpp/statblitz/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS src_cpp/statblitz/simd/kernels/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS src_cpp/bindings/*.cpp)
list(REMOVE_ITEM core_sources ${kernel_sources})

# Without this GCC keeps the branches of a loss, and does not vectorise its loop.
file(GLOB_RECURSE loss_sources src_cpp/statblitz/optim/loss*.cpp src_cpp/statblitz/optim/losses/*.cpp)
set_source_files_properties(${loss_sources} PROPERTIES COMPILE_OPTIONS -fno-trapping-math SKIP_PRECOMPILE_HEADERS ON)

find_package(Threads REQUIRED)
add_library(statblitz_core STATIC ${core_sources})
target_link_libraries(statblitz_core PUBLIC Threads::Threads)
target_precompile_headers(statblitz_core PRIVATE <algorithm> <atomic> <chrono> <cmath> <functional> <memory> <mutex>
  <numeric> <optional> <span> <sstream> <variant> <vector>)
target_compile_features(statblitz_core INTERFACE cxx_std_20)
target_include_directories(statblitz_core INTERFACE $<INSTALL_INTERFACE:include>)
set_target_properties(statblitz_core PROPERTIES EXPORT_NAME core)

# Compiles every kernel into the namespace `level`; further arguments are compiler flags.
function(add_kernel_level level)
  add_library(kernels_${level} OBJECT ${kernel_sources})
  target_compile_definitions(kernels_${level} PRIVATE STATBLITZ_LEVEL=${level})
  target_compile_options(kernels_${level} PRIVATE -ffp-contract=fast -fno-exceptions ${ARGN})
  target_sources(statblitz_core PRIVATE $<TARGET_OBJECTS:kernels_${level}>)
endfunction()

add_kernel_level(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" STATBLITZ_X86_64)
if(STATBLITZ_X86_64)
  add_kernel_level(avx2 -march=x86-64-v3)
  add_kernel_level(avx512 -march=x86-64-v4 -mprefer-vector-width=512)
endif()

# The wheel leaves this component out.
install(TARGETS statblitz_core EXPORT statblitzTargets ARCHIVE DESTINATION lib COMPONENT core)
install(EXPORT statblitzTargets NAMESPACE statblitz:: DESTINATION lib/cmake/statblitz COMPONENT core)
install(FILES cmake/statblitzConfig.cmake DESTINATION lib/cmake/statblitz COMPONENT core)
install(FILES python/statblitz/include/statblitz.h DESTINATION include COMPONENT core)
install(DIRECTORY src_cpp/statblitz DESTINATION include COMPONENT core FILES_MATCHING PATTERN *.hpp)
add_executable(table_test EXCLUDE_FROM_ALL tests/embedding/table_test.cpp)
target_link_libraries(table_test PRIVATE statblitz_core)
add_executable(predict EXCLUDE_FROM_ALL examples/cpp/predict.cpp)
target_link_libraries(predict PRIVATE statblitz_core)
if(NOT STATBLITZ_PYTHON)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
# NO_EXTRAS turns off link-time optimisation, which could mix instruction sets.
pybind11_add_module(_statblitz NO_EXTRAS ${binding_sources})
target_compile_options(_statblitz PRIVATE -O1)
# Files that are compiled together instantiate pybind11's templates once. Each has the namespace THIS_FILE to itself.
set_target_properties(_statblitz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 9 UNITY_BUILD_UNIQUE_ID THIS_FILE)
target_link_libraries(_statblitz PRIVATE statblitz_core)
install(TARGETS _statblitz DESTINATION statblitz COMPONENT python)
