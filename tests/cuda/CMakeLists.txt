# Runs the CUDA back end on the emulator.
if(NOT TRIT_HAS_CUDA OR NOT TARGET trit_engine)
  return()
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(WARNING "The CUDA emulator needs Linux on x86-64, so the CUDA back end will not be tested")
  return()
endif()

add_subdirectory(emulator)

# The emulator's own test has kernels of its own, in a second copy of the library.
set(probes ${CMAKE_CURRENT_BINARY_DIR}/probes)
file(REAL_PATH ${TRIT_NVCC} nvcc)
add_custom_command(OUTPUT ${probes}.inc BYPRODUCTS ${probes}.fatbin
  COMMAND ${nvcc} -std=c++17 -fatbin -arch=sm_75 -I${PROJECT_SOURCE_DIR}/src -MD -MT ${probes}.inc
          -MF ${probes}.d ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu -o ${probes}.fatbin
  COMMAND ${TRIT_BIN2C} --const --static --type longlong --name probes ${probes}.fatbin > ${probes}.inc
  DEPENDS probes.cu DEPFILE ${probes}.d COMMENT "Compiling the emulator's probes" VERBATIM)
add_executable(test_emulator test_emulator.c ${probes}.inc)
target_include_directories(test_emulator PRIVATE ../unit ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(test_emulator PRIVATE trit_compute PkgConfig::cmocka)
add_dependencies(test_emulator cuda_emulator_probes)
add_test(NAME test_emulator COMMAND test_emulator)
set_tests_properties(test_emulator PROPERTIES LABELS cuda
                     ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_emulator_probes>)

gpu_program(test_cuda_bits test_cuda_bits.c)
gpu_program(test_cuda_driver test_cuda_driver.c)
target_link_options(test_cuda_driver PRIVATE LINKER:--wrap=clock_gettime)

# A test fails if the emulator says anything. Vulkan is hidden, so that "auto" has only the CPU left.
set(driver cuda)
set(environment LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_emulator> VK_ICD_FILENAMES=/dev/null)
set(properties COST 50)

# These two skip most of their tests on a real driver, which must not pass unnoticed here.
set(complaints "CUDA emulator:;SKIPPED")
gpu_test(test_cuda_driver test_cuda_driver *)
gpu_test(test_cuda_bits test_cuda_bits *)

set(complaints "CUDA emulator:")
gpu_test(test_gpu_device test_gpu_device *)
gpu_test(test_gpu_engine test_gpu_engine *)
if(TRIT_SANITIZE) # which sees only the host's code
  return()
endif()

gpu_test(test_gpu_kernels test_gpu_kernels *)
gpu_test(test_gpu_kernels.sm_75 env *match_the_cpu TRIT_EMULATOR_ARCH=75 TRIT_EMULATOR_SEED=1
         $<TARGET_FILE:test_gpu_kernels>)
gpu_test(test_gpu_kernels.large_card env * TRIT_EMULATOR_SMS=132 TRIT_EMULATOR_SEED=2
         $<TARGET_FILE:test_gpu_kernels>)
gpu_test(test_select test_select *)
gpu_test(test_self_check test_self_check *)
gpu_test(test_stages test_stages *hybrid)
gpu_test(test_gpu_step test_gpu_step *)
gpu_test(test_fixtures test_fixtures *)
gpu_test(test_interleaving test_interleaving *)
gpu_test(test_drafters test_drafters *)
gpu_test(test_vision test_vision a_small_tower*)
long_gpu_test(test_stages_others test_stages *model)
long_gpu_test(test_vision_folders test_vision folders*)
long_gpu_test(test_vision_files test_vision converted*)
long_gpu_test(test_vision_heads test_vision heads_of_72*)
long_gpu_test(test_vision_bits test_vision rows_do_not*)
