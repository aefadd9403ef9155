# The shared libtrit, from the objects of the layers beneath include/trit.h.

set(objects "")
foreach(layer IN LISTS library_layers)
  list(APPEND objects $<TARGET_OBJECTS:trit_${layer}>)
endforeach()
list(TRANSFORM library_layers PREPEND trit_ OUTPUT_VARIABLE layer_targets)

# The structs in trit.h may grow with each minor version, so that is part of the soname.
add_library(libtrit_shared SHARED ${objects})
target_link_libraries(libtrit_shared PRIVATE ${layer_targets})
set_target_properties(libtrit_shared PROPERTIES OUTPUT_NAME trit EXPORT_NAME trit LINKER_LANGUAGE C
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(APPLE)
  target_link_options(libtrit_shared PRIVATE LINKER:-dead_strip)
elseif(WIN32)
  # The linker would export every name. The DLL is trit.dll, and what links with it is trit.lib.
  file(READ include/trit.h header)
  string(REGEX MATCHALL "\n[a-z][a-z0-9_ *]*[ *]trit_[a-z0-9_]+\\(" declarations "${header}")
  list(TRANSFORM declarations REPLACE ".*[ *](trit_[a-z0-9_]+)\\(" "\\1")
  list(JOIN declarations "\n" exports)
  file(CONFIGURE OUTPUT trit.def CONTENT "EXPORTS\n${exports}\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/trit.h)
  target_sources(libtrit_shared PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/trit.def)
  set_target_properties(libtrit_shared PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
elseif(NOT TRIT_SANITIZE) # whose runtime is the program's to supply
  target_link_options(libtrit_shared PRIVATE LINKER:--gc-sections,--no-undefined)
endif()
