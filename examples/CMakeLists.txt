# A project of its own, which needs an installed trit:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.20)
project(trit_examples LANGUAGES C)

option(TRIT_STATIC "Link the static library" OFF)

find_package(trit REQUIRED)
foreach(name chat image logits tools)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE $<IF:$<BOOL:${TRIT_STATIC}>,trit::static,trit::trit>)
endforeach()
