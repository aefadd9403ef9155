trit_layer(launch USES console hub)
