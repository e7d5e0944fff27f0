cmake_minimum_required(VERSION 3.20)
project(statblitz LANGUAGES CXX)

option(STATBLITZ_PYTHON "Build the Python module as well as the core" ON)
option(STATBLITZ_WERROR "Treat compiler warnings as errors" OFF)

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
include_directories(src_cpp)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src_cpp/statblitz/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS src_cpp/statblitz/simd/kernels/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS src_cpp/bindings/*.cpp)
list(REMOVE_ITEM core_sources ${kernel_sources})

# Without this GCC keeps the branches of a loss, and does not vectorise its loop.
file(GLOB_RECURSE loss_sources src_cpp/statblitz/optim/loss*.cpp src_cpp/statblitz/optim/losses/*.cpp)
set_source_files_properties(${loss_sources} PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

find_package(Threads REQUIRED)
add_library(statblitz_core STATIC ${core_sources})
target_link_libraries(statblitz_core PUBLIC Threads::Threads)
target_compile_features(statblitz_core INTERFACE cxx_std_20)
target_include_directories(statblitz_core INTERFACE $<INSTALL_INTERFACE:include>)
set_source_files_properties(src_cpp/statblitz/capi/table.cpp src_cpp/bindings/capi.cpp
  PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/python/statblitz/include)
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
if(NOT STATBLITZ_PYTHON)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
# NO_EXTRAS turns off link-time optimisation, which could mix instruction sets.
pybind11_add_module(_statblitz NO_EXTRAS ${binding_sources})
target_compile_options(_statblitz PRIVATE -O1)
target_link_libraries(_statblitz PRIVATE statblitz_core)
install(TARGETS _statblitz DESTINATION statblitz COMPONENT python)
