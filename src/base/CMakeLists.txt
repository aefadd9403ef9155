trit_layer(base PACKAGES jansson libcrypto)
