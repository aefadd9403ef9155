# The static libtrit, and the files that tell pkg-config and CMake what it must be linked with.
# library.cmake includes this, and its lists are used here.

set(library_packages "") # pkg-config's names for what the layers use
foreach(layer IN LISTS layer_targets)
  get_target_property(packages ${layer} TRIT_PACKAGES)
  list(APPEND library_packages ${packages})
endforeach()
list(REMOVE_DUPLICATES library_packages)

# An archive would show the names that its members share. So they become one object, in which the
# hidden names are made local; Apple's linker does that unasked.
set(whole ${CMAKE_CURRENT_BINARY_DIR}/libtrit.o)
if(NOT APPLE)
  set(localize COMMAND ${CMAKE_OBJCOPY} --localize-hidden $<$<CONFIG:Release>:--strip-debug> ${whole})
endif()
if(CMAKE_C_COMPILER_TARGET)
  set(for_target ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET})
endif()
add_custom_command(OUTPUT ${whole}
  COMMAND ${CMAKE_C_COMPILER} ${for_target} -r -nostdlib -o ${whole} ${objects}
  ${localize}
  DEPENDS ${layer_targets} COMMENT "Joining the objects of libtrit.a" COMMAND_EXPAND_LISTS VERBATIM)
add_library(libtrit_static STATIC ${whole})
set_target_properties(libtrit_static PROPERTIES OUTPUT_NAME trit EXPORT_NAME static LINKER_LANGUAGE C)

install(TARGETS libtrit_static EXPORT trit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

list(JOIN library_packages " " requires)
pkg_check_modules(used QUIET ${library_packages})
set(unpackaged gif m ${CMAKE_DL_LIBS}) # these have no pkg-config file
list(TRANSFORM unpackaged PREPEND -l)
list(JOIN unpackaged " " system_flags)
list(TRANSFORM CMAKE_C_IMPLICIT_LINK_DIRECTORIES PREPEND -L OUTPUT_VARIABLE implied)
list(REMOVE_ITEM used_LDFLAGS ${implied} "")
list(JOIN used_LDFLAGS " " package_flags)

configure_file(packaging/trit-static.pc.in ${made}/trit-static.pc @ONLY)
configure_file(packaging/trit-config.cmake.in ${made}/trit-config.cmake @ONLY)
install(FILES ${made}/trit-static.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${made}/trit-config.cmake DESTINATION ${for_cmake})
install(EXPORT trit FILE trit-targets.cmake NAMESPACE trit:: DESTINATION ${for_cmake})
