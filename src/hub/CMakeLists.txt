trit_layer(hub USES base PACKAGES libcurl libcrypto)
