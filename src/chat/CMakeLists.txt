trit_layer(chat USES engine image)
