# The engine is a library of its own, which Python loads on first use.
set(sources device.cu resident.cu tiled.cu)

function(add_engine name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX ".so")
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE scarecrow_core)
  install(TARGETS ${name} DESTINATION scarecrow)
endfunction()

if(WITH_CUDA)
  add_engine(_cuda_engine ${sources})
  set_target_properties(_cuda_engine PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  # As on the CPU: no fusing but what the formulas ask for, and denormals flushed. A square root may be
  # off by one in the last place, because the exact one takes a slow path for zero.
  target_compile_options(_cuda_engine PRIVATE
    --fmad=false --ftz=true --prec-sqrt=false --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra
    -Xptxas=--warn-on-spills $<$<BOOL:${SCARECROW_WERROR}>:--Werror=all-warnings>)
endif()

if(SCARECROW_CUDA_ON_HOST)
  # The same files, through wrappers that the C++ compiler will take.
  foreach(source ${sources})
    file(CONFIGURE OUTPUT ${source}.cpp CONTENT "#include \"${source}\"\n")
    list(APPEND wrappers ${CMAKE_CURRENT_BINARY_DIR}/${source}.cpp)
  endforeach()
  add_engine(_cuda_on_host ${wrappers} host/blocks.cpp host/runtime.cpp)
  target_include_directories(_cuda_on_host BEFORE PRIVATE host)
  # Fibers switch stacks behind a shadow stack's back.
  target_compile_options(_cuda_on_host PRIVATE -fno-strict-aliasing -fcf-protection=none)
endif()
