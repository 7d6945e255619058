# What no shipped model was trained on. Settings and checkpoints were chosen on these.
speakers: [32, 251, 1737, 3853, 6295, 7312]
holdout: [32, 251, 1737, 3853, 6295, 7312,
          bus_interior, city, doing_the_dishes, fan, harbour, library, restaurant, street]
