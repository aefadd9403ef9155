trit_layer(convert USES engine)
