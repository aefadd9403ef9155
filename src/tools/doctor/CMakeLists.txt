trit_layer(doctor USES console model)
target_compile_definitions(trit_doctor PRIVATE "TRIT_SYSTEM=\"${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}\"")
