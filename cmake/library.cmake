# libtrit, from the objects of the layers beneath include/trit.h.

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
if(TRIT_TARGET MATCHES ^linux) # It holds its dependencies, whose names must not meet a program's own.
  file(CONFIGURE OUTPUT trit.map CONTENT "{ global: trit_*; local: *; };\n")
  target_link_options(libtrit_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/trit.map)
endif()

install(TARGETS libtrit_shared EXPORT trit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/trit.h TYPE INCLUDE)

# The files that describe it name every folder from their own, so an installed tree can be moved.
set(made ${CMAKE_CURRENT_BINARY_DIR}/package)
set(for_cmake ${CMAKE_INSTALL_LIBDIR}/cmake/trit)
set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pkgconfig_dir} OUTPUT_VARIABLE to_include)

if(TRIT_TARGET) # A static library would need the very dependencies that zig built.
  install(EXPORT trit FILE trit-config.cmake NAMESPACE trit:: DESTINATION ${for_cmake})
else()
  include(${CMAKE_CURRENT_LIST_DIR}/static_library.cmake)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(${made}/trit-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(packaging/trit.pc.in ${made}/trit.pc @ONLY)
install(FILES ${made}/trit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${made}/trit-config-version.cmake DESTINATION ${for_cmake})
