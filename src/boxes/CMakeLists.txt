belay_add_layer(boxes
  SOURCES
    box_directory.cpp
    box_tree.cpp
    relay.cpp
  USES base comm encode)
