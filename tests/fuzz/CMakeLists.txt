# fuzz_NAME.c is one libFuzzer program. scripts/fuzz.sh builds and runs them; the other builds only
# tell clang-tidy how to read them.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
add_compile_definitions(TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")

if(NOT TRIT_SANITIZE MATCHES fuzzer)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${targets} fuzz.c mutate.c weights.c)
  target_link_libraries(fuzz_sources PRIVATE trit_text)
  return()
endif()

set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/text/jinja/vm.c TARGET_DIRECTORY trit_text
             PROPERTY COMPILE_DEFINITIONS FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)

# Of the layers above text only the parsers are compiled, which saves most of the time. What they
# never call is left unresolved: a call that this list lacks is a crash at address 0.
set(patterns
    compute/cpu/layout.c compute/cpu/matrix.c
    model/checkpoint.c model/hparams*.c model/plan*.c model/rotation*.c model/vision/vision_plan.c
    model/vision/vision_shape.c model/draft/block_file*.c model/draft/network.c
    model/draft/reduced_vocabulary.c model/lora/lora_file.c model/lora/names.c model/lora/peft.c
    engine/cache/*.c engine/key_bias.c model/forward.c model/pages.c model/sequence.c
    engine/sample/sampler_settings.c image/expand.c image/image.c
    chat/*.c
    hub/catalog.c hub/choose.c hub/listing.c hub/name.c hub/ollama_manifest.c hub/store_names.c
    server/protocols/*.c)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/src/)
file(GLOB parsers CONFIGURE_DEPENDS ${patterns})
add_library(fuzz_parsers STATIC ${parsers})
target_link_libraries(fuzz_parsers PUBLIC trit_text)
include(${PROJECT_SOURCE_DIR}/src/hub/catalog.cmake)
catalog_to_c(${PROJECT_SOURCE_DIR}/src/hub/catalog.json ${CMAKE_CURRENT_BINARY_DIR}/catalog.inc)
target_include_directories(fuzz_parsers PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Coverage of these would only mislead the fuzzer.
add_library(fuzz_support OBJECT fuzz.c mutate.c weights.c)
target_compile_options(fuzz_support PRIVATE -fno-sanitize=fuzzer-no-link)
target_link_libraries(fuzz_support PUBLIC fuzz_parsers)

foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer -no-pie
                                      LINKER:--unresolved-symbols=ignore-in-object-files)
endforeach()
