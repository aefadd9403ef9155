# What a build by zig.cmake adds, so that its files run on other machines and compute as GCC's do.

# zig's -O2 defines NDEBUG, but trit keeps its assertions. Their messages name files from the root.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g0 -UNDEBUG")
add_compile_options(-ffunction-sections -fdata-sections "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
add_link_options(-s)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
set(CMAKE_INSTALL_NAME_DIR @rpath)

# Except on macOS, zig would link its own memory and maths functions. They are slower than the
# system's, and round differently.
if(WIN32)
  foreach(name memcmp memcpy memmove memset strlen ceil ceilf cos cosf exp exp2 exp2f expf floor floorf fma fmaf
               fmod fmodf log log10 log10f log2 log2f logf round roundf sin sinf tan tanf trunc truncf)
    add_link_options(LINKER:-u,__imp_${name})
  endforeach()
elseif(NOT APPLE)
  execute_process(COMMAND ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu-gcc -print-libgcc-file-name
                  OUTPUT_VARIABLE libgcc OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_link_options(-rtlib=none)
  string(APPEND CMAKE_C_STANDARD_LIBRARIES " ${libgcc}")
endif()
