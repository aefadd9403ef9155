# Adds the Vulkan back end to trit_compute, with its shaders compiled and embedded, unless the tools
# are missing. TRIT_HAS_VULKAN says which.
option(TRIT_VULKAN "Build the Vulkan back end, if glslc and Vulkan's headers are found" ON)

set(vulkan ${CMAKE_CURRENT_LIST_DIR})
find_program(TRIT_GLSLC glslc HINTS $ENV{VULKAN_SDK}/bin)
find_path(TRIT_VULKAN_HEADERS vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)

set(why_not "")
if(NOT TRIT_VULKAN)
  set(why_not "TRIT_VULKAN is off")
elseif(NOT TRIT_GLSLC)
  set(why_not "glslc was not found")
elseif(NOT TRIT_VULKAN_HEADERS)
  set(why_not "Vulkan's headers were not found")
else()
  file(STRINGS ${TRIT_VULKAN_HEADERS}/vulkan/vulkan_core.h recent REGEX "define VK_KHR_portability_enumeration ")
  if(NOT recent)
    set(why_not "Vulkan's headers are older than 1.3.208")
  endif()
endif()

gpu_driver(Vulkan "${why_not}")
if(why_not)
  return()
endif()

set(spirv ${CMAKE_CURRENT_BINARY_DIR}/spirv)
file(GLOB shared_glsl CONFIGURE_DEPENDS ${vulkan}/shaders/*.glsl ${vulkan}/../params.h)
set(arrays "")

# glslc's optimiser stays off: when it unrolls a loop it drops `precise` from the copies, and NVIDIA's
# driver then gives a row other bits in a batch of another size. Drivers optimise shaders themselves.
# For Metal, SPIRV-Cross turns each `precise` operation into a call that may not be optimised, which
# is many times slower. So on Apple's systems the word is defined away.
set(TRIT_GLSL_FLAGS --target-env=vulkan1.2 -O0 CACHE INTERNAL "")
set(TRIT_GLSL_METAL_FLAGS -Dprecise= CACHE INTERNAL "")
set(flags ${TRIT_GLSL_FLAGS})
if(APPLE)
  list(APPEND flags ${TRIT_GLSL_METAL_FLAGS})
endif()

# embed_shader(NAME SOURCE [OPTION...]) makes the array spirv_NAME. For clang-tidy it is empty, so
# that the sources can be analysed before anything is built.
macro(embed_shader name source)
  add_custom_command(OUTPUT ${spirv}/${name}.inc
    COMMAND ${TRIT_GLSLC} ${flags} -mfmt=num ${ARGN} ${source} -o ${spirv}/${name}.inc
    DEPENDS ${source} ${shared_glsl} COMMENT "Compiling the shader ${name}" VERBATIM)
  target_sources(trit_compute PRIVATE ${spirv}/${name}.inc)
  set_property(SOURCE ${vulkan}/pipelines.c APPEND PROPERTY OBJECT_DEPENDS ${spirv}/${name}.inc)
  string(APPEND arrays "static const uint32_t spirv_${name}[] = {\n#ifdef __clang_analyzer__\n0\n#else\n"
                       "#include \"${name}.inc\"\n#endif\n};\n")
endmacro()

file(GLOB shaders CONFIGURE_DEPENDS ${vulkan}/shaders/*.comp)
foreach(shader ${shaders})
  cmake_path(GET shader STEM stem)
  embed_shader(${stem} ${shader})
  if(stem MATCHES "^product")
    embed_shader(${stem}_dot ${shader} -DDOT_PRODUCT)
  elseif(stem MATCHES "^(prepare|attention_merge)$")
    embed_shader(${stem}_subgroups ${shader} -DSUBGROUPS)
  endif()
endforeach()

# Cooperative matrices need tools from mid-2023 or later, and Metal has none for integers.
set(matrix_flags -DDOT_PRODUCT -DSUBGROUPS -DMATRICES)
file(STRINGS ${TRIT_VULKAN_HEADERS}/vulkan/vulkan_core.h declared REGEX "define VK_KHR_cooperative_matrix ")
execute_process(COMMAND ${TRIT_GLSLC} ${flags} ${matrix_flags} -S ${vulkan}/shaders/product_tiled.comp -o -
                OUTPUT_QUIET ERROR_VARIABLE complaint)
if(declared AND NOT complaint MATCHES "extension not supported" AND NOT APPLE)
  set(TRIT_HAS_COOPERATIVE_MATRICES ON CACHE INTERNAL "")
  target_compile_definitions(trit_compute PUBLIC TRIT_HAS_COOPERATIVE_MATRICES)
  embed_shader(product_tiled_matrices ${vulkan}/shaders/product_tiled.comp ${matrix_flags})
else()
  set(TRIT_HAS_COOPERATIVE_MATRICES OFF CACHE INTERNAL "")
  if(NOT APPLE)
    message(NOTICE "Building Vulkan without cooperative matrices: glslc or the headers are too old")
  endif()
endif()
file(CONFIGURE OUTPUT ${spirv}/shaders.inc CONTENT "${arrays}")

target_include_directories(trit_compute PRIVATE ${spirv})
target_include_directories(trit_compute SYSTEM PUBLIC ${TRIT_VULKAN_HEADERS})
target_link_libraries(trit_compute PUBLIC ${CMAKE_DL_LIBS})
