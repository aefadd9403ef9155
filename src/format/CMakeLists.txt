trit_layer(format USES base)
