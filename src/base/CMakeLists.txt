belay_add_layer(base
  SOURCES
    array_spec.cpp
    element_type.cpp
    error.cpp
    exact_sum.cpp
    log.cpp
    option_table.cpp
    option_value.cpp
    patch_format.cpp
    process.cpp
    quantity.cpp
    shape.cpp
    signal_names.cpp
    snapshot_info.cpp
    text.cpp
    typed_path.cpp
  LINKS PkgConfig::BELAY_INIH)
