belay_add_layer(base
  SOURCES
    array_spec.cpp
    element_type.cpp
    error.cpp
    exact_sum.cpp
    log.cpp
    option_table.cpp
    patch_format.cpp
    process.cpp
    quantity.cpp
    shape.cpp
    signal_names.cpp
    snapshot_info.cpp
    text.cpp
  LINKS PkgConfig::BELAY_INIH)
