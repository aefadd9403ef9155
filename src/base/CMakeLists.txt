trit_layer(base PACKAGES jansson libcrypto)
target_link_libraries(trit_base PUBLIC ${CMAKE_DL_LIBS})
