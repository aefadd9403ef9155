trit_layer(hub USES model text PACKAGES libcurl)

include(catalog.cmake)
catalog_to_c(${CMAKE_CURRENT_SOURCE_DIR}/catalog.json ${CMAKE_CURRENT_BINARY_DIR}/catalog.inc)
target_include_directories(trit_hub PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
