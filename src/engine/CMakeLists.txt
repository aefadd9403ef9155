trit_layer(engine USES model text)
