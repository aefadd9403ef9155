trit_layer(base PACKAGES jansson hwloc libcrypto)
