# The package is plain Python, which loads the library through a link beside it.
set(package ${PROJECT_BINARY_DIR}/python/belay)
file(MAKE_DIRECTORY ${package})
foreach(file __init__.py _checkpoint.py _library.py _stored.py _yt.py py.typed)
  configure_file(belay/${file} ${package}/${file} COPYONLY)
endforeach()
file(CREATE_LINK ../../lib/libbelay.so ${package}/libbelay.so SYMBOLIC)
