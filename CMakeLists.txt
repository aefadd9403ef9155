cmake_minimum_required(VERSION 3.20)
project(trit VERSION 0.2.0 DESCRIPTION "Runtime for 1-bit and ternary language models" LANGUAGES C)

option(TRIT_TESTS "Build the tests" OFF)
option(TRIT_TESTS_FULL "Also build the tests that are slow to compile" OFF)
option(TRIT_WERROR "Treat warnings as errors" OFF)
set(TRIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(TRIT_LAYERS "" CACHE STRING "The layers to build; empty for all")

set(library_layers base format text compute model image engine chat)
if(NOT TRIT_LAYERS)
  set(TRIT_LAYERS ${library_layers} hub server tools/console tools/bench tools/convert tools/doctor
                  tools/launch tools/eval tools/perplexity tools/validate cli)
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden) # but for what trit.h declares
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

# A multiply and an add are fused only where the source says so: the bits must not depend on
# which copy of an inlined kernel ran.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 TRIT_VERSION="${PROJECT_VERSION}")
include_directories(include src)
if(TRIT_WERROR)
  add_compile_options(-Werror)
endif()
if(TRIT_SANITIZE)
  set(CMAKE_C_FLAGS_RELEASE "-O1 -g1") # instrumented code is slow to optimise
  add_compile_options(-fsanitize=${TRIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TRIT_SANITIZE})
endif()
if(TRIT_TARGET)
  include(cmake/portable.cmake)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
include(cmake/embed.cmake)

# trit_layer(NAME [USES layer...] [PACKAGES pkg-config-name...]) makes the static library
# trit_NAME from the C files in the calling folder. A layer links only what it names here.
function(trit_layer name)
  cmake_parse_arguments(ARG "" "" "USES;PACKAGES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(trit_${name} STATIC ${sources})
  list(TRANSFORM ARG_USES PREPEND trit_)
  target_link_libraries(trit_${name} PUBLIC ${ARG_USES} Threads::Threads m)
  set_target_properties(trit_${name} PROPERTIES TRIT_PACKAGES "${ARG_PACKAGES}")
  if(ARG_PACKAGES)
    pkg_check_modules(${name}_packages REQUIRED IMPORTED_TARGET GLOBAL ${ARG_PACKAGES})
    target_link_libraries(trit_${name} PUBLIC PkgConfig::${name}_packages)
  endif()
endfunction()

foreach(layer ${TRIT_LAYERS})
  add_subdirectory(src/${layer})
endforeach()

include(GNUInstallDirs)
if(TARGET trit_chat)
  include(cmake/library.cmake)
  if(TARGET trit)
    include(cmake/install.cmake)
  endif()
endif()

if(TRIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
