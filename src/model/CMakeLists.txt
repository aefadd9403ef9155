trit_layer(model USES compute)
