trit_layer(console USES base)
