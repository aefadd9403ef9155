# Runs the CUDA back end on the emulator.
if(NOT TRIT_HAS_CUDA)
  return()
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(WARNING "The CUDA emulator needs Linux on x86-64, so the CUDA back end will not be tested")
  return()
endif()

add_subdirectory(emulator)
