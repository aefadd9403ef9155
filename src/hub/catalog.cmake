# Turns catalog.json into the initialiser of catalog.c's table, so that the program parses nothing
# at run time and a mistake in the catalog stops the build.

# Sets a variable for each named member of `object`; one that is absent keeps its value.
macro(catalog_read object)
  foreach(key ${ARGN})
    string(JSON value ERROR_VARIABLE absent GET "${${object}}" ${key})
    if(NOT absent)
      set(${key} "${value}")
    elseif(NOT DEFINED ${key})
      message(FATAL_ERROR "catalog.json: no \"${key}\" in ${${object}}")
    endif()
  endforeach()
endmacro()

function(catalog_sampling out profile)
  set(${out} NULL PARENT_SCOPE)
  if(profile)
    string(JSON settings GET "${catalog}" sampling ${profile})
    string(JSON count LENGTH "${settings}")
    math(EXPR last "${count} - 1")
    set(text "")
    foreach(i RANGE ${last})
      string(JSON field MEMBER "${settings}" ${i})
      string(JSON value GET "${settings}" ${field})
      string(APPEND text ".${field} = {true, ${value}}, ")
    endforeach()
    set(${out} "&(const struct sampling_overrides){${text}}" PARENT_SCOPE)
  endif()
endfunction()

# `repo` and `revision` default to the caller's.
function(catalog_file out file)
  unset(name)
  catalog_read(file packing name size sha256 repo revision)
  set(${out} "${${out}}  {.packing = \"${packing}\", .repo = \"${repo}\", .name = \"${name}\",
   .sha256 = \"${sha256}\", .revision = \"${revision}\", .size = ${size}},\n" PARENT_SCOPE)
endfunction()

# The members n_NAME and NAME, from the JSON array `files`.
function(catalog_files out member files)
  set(${out} ".n_${member} = 0" PARENT_SCOPE)
  string(JSON count LENGTH "${files}")
  if(count)
    set(rows "")
    math(EXPR last "${count} - 1")
    foreach(i RANGE ${last})
      string(JSON file GET "${files}" ${i})
      catalog_file(rows "${file}")
    endforeach()
    set(${out} ".n_${member} = ${count}, .${member} = (const struct catalog_file[]){\n${rows}}"
        PARENT_SCOPE)
  endif()
endfunction()

function(catalog_model out model)
  set(sidecars "[]")
  set(thinking "")
  set(non_thinking "")
  catalog_read(model name repo revision mlx_repo thinks thinking non_thinking files sidecars)
  catalog_sampling(thinking "${thinking}")
  catalog_sampling(non_thinking "${non_thinking}")
  string(REPLACE ON true thinks ${thinks})
  string(REPLACE OFF false thinks ${thinks})
  catalog_files(files files "${files}")
  catalog_files(sidecars sidecars "${sidecars}")
  set(${out} "${${out}}{.name = \"${name}\", .mlx_repo = \"${mlx_repo}\", .thinks = ${thinks},
 .presets.thinking = ${thinking},
 .presets.non_thinking = ${non_thinking},
 ${files},
 ${sidecars}},\n" PARENT_SCOPE)
endfunction()

function(catalog_to_c source target)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} catalog)
  set(table "")
  string(JSON count LENGTH "${catalog}" models)
  math(EXPR last "${count} - 1")
  foreach(i RANGE ${last})
    string(JSON model GET "${catalog}" models ${i})
    catalog_model(table "${model}")
  endforeach()
  file(CONFIGURE OUTPUT ${target} CONTENT "/* Made from catalog.json. */\n${table}" @ONLY)
endfunction()
