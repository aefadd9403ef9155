# Adds the CUDA driver to trit_compute, with its kernels compiled and embedded, unless nvcc is missing.
# TRIT_HAS_CUDA says which. Nothing of CUDA's is linked.
option(TRIT_CUDA "Build the CUDA back end, if nvcc is found" ON)
set(TRIT_CUDA_ARCHITECTURES 75 80 86 89 90 100 120 CACHE STRING "The cards to compile kernels for, oldest first")
set(TRIT_CUDA_KERNELS "" CACHE PATH "A native build whose compiled kernels this one embeds; empty to compile them")

set(cuda ${CMAKE_CURRENT_LIST_DIR})
find_program(TRIT_NVCC nvcc HINTS $ENV{CUDA_PATH}/bin /usr/local/cuda/bin)
if(TRIT_NVCC)
  file(REAL_PATH ${TRIT_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH toolkit)
  find_program(TRIT_BIN2C bin2c HINTS ${toolkit})
  find_path(TRIT_CUDA_HEADERS cuda.h HINTS ${toolkit}/../include NO_CMAKE_FIND_ROOT_PATH)
endif()

set(why_not "")
if(NOT TRIT_CUDA)
  set(why_not "TRIT_CUDA is off")
elseif(APPLE)
  set(why_not "NVIDIA has no driver for macOS")
elseif(NOT TRIT_NVCC)
  set(why_not "nvcc was not found")
elseif(NOT TRIT_BIN2C OR NOT TRIT_CUDA_HEADERS)
  set(why_not "bin2c or cuda.h was not found beside nvcc")
else()
  file(STRINGS ${TRIT_CUDA_HEADERS}/cuda.h recent REGEX "define CUDA_VERSION (1[3-9]|[2-9][0-9])[0-9][0-9][0-9]$")
  if(NOT recent)
    set(why_not "the CUDA toolkit is older than version 13")
  endif()
endif()

gpu_driver(CUDA "${why_not}")
if(why_not)
  return()
endif()

target_include_directories(trit_compute SYSTEM PUBLIC ${TRIT_CUDA_HEADERS})
target_link_libraries(trit_compute PUBLIC ${CMAKE_DL_LIBS})

# The kernels do not depend on the host's system, so the cross builds share one compilation.
if(TRIT_CUDA_KERNELS)
  target_include_directories(trit_compute PRIVATE ${TRIT_CUDA_KERNELS}/src/compute/cuda)
  return()
endif()

# A card that is newer than all of these compiles the PTX of the last. That of sm_75 lacks a kernel.
set(flags -std=c++17 -fatbin -Xfatbin -compress-all --fmad=false -I${PROJECT_SOURCE_DIR}/src
          -Xptxas --warn-on-spills,--warn-on-local-memory-usage)
foreach(architecture ${TRIT_CUDA_ARCHITECTURES})
  list(APPEND flags -gencode arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET TRIT_CUDA_ARCHITECTURES -1 newest)
if(newest LESS 80)
  set(newest 80)
endif()
list(APPEND flags -gencode arch=compute_${newest},code=compute_${newest})
if(TRIT_WERROR)
  list(APPEND flags -Werror all-warnings)
endif()

set(fatbins ${CMAKE_CURRENT_BINARY_DIR}/cuda)
set(arrays "")
set(names "")
set(compiled "")
file(GLOB kernels CONFIGURE_DEPENDS ${cuda}/kernels/*.cu)
foreach(kernel ${kernels})
  cmake_path(GET kernel STEM name)
  set(out ${fatbins}/${name})
  add_custom_command(OUTPUT ${out}.inc ${out}.fatbin
    COMMAND ${nvcc} ${flags} -MD -MT ${out}.inc -MF ${out}.d ${kernel} -o ${out}.fatbin
    COMMAND ${TRIT_BIN2C} --const --static --type longlong --name fatbin_${name} ${out}.fatbin > ${out}.inc
    DEPENDS ${kernel} DEPFILE ${out}.d COMMENT "Compiling the CUDA kernels of ${name}" VERBATIM)
  list(APPEND compiled ${out}.inc)
  set_property(SOURCE ${cuda}/functions.c APPEND PROPERTY OBJECT_DEPENDS ${out}.inc)
  string(APPEND arrays "#include \"${name}.inc\"\n")
  string(APPEND names "fatbin_${name}, ")
endforeach()
# For clang-tidy the table is empty, so that the sources can be analysed before anything is built.
file(CONFIGURE OUTPUT ${fatbins}/fatbins.inc CONTENT
     "#ifdef __clang_analyzer__\n#define FATBINS 0\n#else\n${arrays}#define FATBINS ${names}\n#endif\n")

add_custom_target(cuda_fatbins DEPENDS ${compiled})
add_dependencies(trit_compute cuda_fatbins)
target_include_directories(trit_compute PRIVATE ${fatbins})
