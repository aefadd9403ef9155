trit_layer(server USES engine hub PACKAGES libevent libevent_pthreads libcrypto)
