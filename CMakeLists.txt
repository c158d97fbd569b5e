cmake_minimum_required(VERSION 3.25.2)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(scarecrow VERSION ${version} LANGUAGES CXX)

option(SCARECROW_PYTHON "Build the Python module, as pip does, and not the C++ tests and benchmark" OFF)
option(SCARECROW_OPENMP "Use OpenMP if the compiler has it" ON)
option(SCARECROW_WERROR "Treat warnings as errors" OFF)
option(SCARECROW_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
set(SCARECROW_CUDA AUTO CACHE STRING "Build the CUDA engine: ON, OFF, or AUTO if nvcc 12.3 or later is found")
option(SCARECROW_CUDA_ON_HOST "For tests, also build the CUDA engine to run on the CPU" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move code from one instruction set's file into another's.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

# The bindings take longest to compile, yet Ninja starts them last. It runs more jobs than there are
# cores, so limiting the other files to a job per core leaves one free for the bindings at the start.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set_property(GLOBAL PROPERTY JOB_POOLS engine=${cores})
set(CMAKE_JOB_POOL_COMPILE engine)

include_directories(cpp)
# Left to itself, the compiler fuses a multiply and an add in one loop and not in its twin.
set(options -Wall -Wextra -ffp-contract=off -fno-math-errno)
if(SCARECROW_WERROR)
  list(APPEND options -Werror)
endif()
if(SCARECROW_SANITIZE)
  list(APPEND options -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${options}>")

add_library(scarecrow_core STATIC
  cpp/core/inspect.cpp
  cpp/core/objective.cpp
  cpp/core/pass.cpp
  cpp/core/plan.cpp)

add_library(scarecrow_engine STATIC
  cpp/cpu/blocks.cpp
  cpp/cpu/dispatch.cpp
  cpp/cpu/manual_loop.cpp
  cpp/cpu/memory.cpp
  cpp/cpu/network.cpp
  cpp/cpu/population.cpp
  cpp/cpu/inference.cpp
  cpp/cpu/jacobian.cpp
  cpp/cpu/session.cpp
  cpp/cpu/soap.cpp
  cpp/cpu/sparse_gradient.cpp
  cpp/cpu/stepper.cpp
  cpp/cpu/tiles.cpp
  cpp/cpu/team.cpp
  cpp/cpu/updater.cpp)
target_link_libraries(scarecrow_engine PUBLIC scarecrow_core)

function(add_kernels name)
  add_library(kernels_${name} OBJECT cpp/cpu/kernels/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE SCARECROW_KERNELS=${name})
  # The kernels unroll what they need to; -O3 would only add code.
  target_compile_options(kernels_${name} PRIVATE $<$<NOT:$<BOOL:${SCARECROW_SANITIZE}>>:-O2> ${ARGN})
  target_sources(scarecrow_engine PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
  target_compile_definitions(scarecrow_engine PRIVATE SCARECROW_X86_KERNELS)
endif()

if(SCARECROW_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(OpenMP_CXX_FOUND)
  target_link_libraries(scarecrow_engine PUBLIC OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
endif()

if(SCARECROW_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  set(WITH_CUDA ${CMAKE_CUDA_COMPILER})
else()
  set(WITH_CUDA ${SCARECROW_CUDA})
endif()
if(WITH_CUDA)
  # Machine code for the A100 and H100 generations, and PTX from which a driver makes any later one's.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "")
  enable_language(CUDA)
  # Earlier graphs cannot hold kernels that overlap.
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.3)
    if(NOT SCARECROW_CUDA STREQUAL "AUTO")
      message(FATAL_ERROR "The CUDA engine needs nvcc 12.3 or later.")
    endif()
    set(WITH_CUDA OFF)
  endif()
endif()
add_subdirectory(cuda)

if(SKBUILD OR SCARECROW_PYTHON)
  unset(CMAKE_JOB_POOL_COMPILE)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS
    cpp/bindings/arrays.cpp
    cpp/bindings/calls.cpp
    cpp/bindings/decimals.cpp
    cpp/bindings/device.cpp
    cpp/bindings/encoding.cpp
    cpp/bindings/module.cpp
    cpp/bindings/session.cpp
    cpp/bindings/settings.cpp
    cpp/bindings/state.cpp
    cpp/bindings/text.cpp)
  # One translation unit, because most of each file's time goes into pybind11's headers.
  set_target_properties(_core PROPERTIES UNITY_BUILD ON)
  target_compile_options(_core PRIVATE $<$<NOT:$<BOOL:${SCARECROW_SANITIZE}>>:-O2>)
  target_compile_definitions(_core PRIVATE SCARECROW_VERSION="${PROJECT_VERSION}")
  target_link_libraries(_core PRIVATE scarecrow_engine ${CMAKE_DL_LIBS})
  install(TARGETS _core DESTINATION scarecrow)
else()
  add_executable(kernel_benchmark benchmarks/kernels.cpp)
  target_link_libraries(kernel_benchmark PRIVATE scarecrow_engine)
  add_executable(engine_test tests/native/engine_test.cpp)
  target_link_libraries(engine_test PRIVATE scarecrow_engine)
endif()
