# Most of a small file's compile time goes into the standard headers, so files are compiled in
# batches. CMake leaves out those that have options of their own.
set(belay_largest_batch 10)

# Batches the targets of `folder` and of the folders below it, and so none of a parent project's.
function(belay_batch_sources folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    list(LENGTH sources count)
    if(count GREATER 1)
      math(EXPR batches "(${count} + ${belay_largest_batch} - 1) / ${belay_largest_batch}")
      math(EXPR even_size "(${count} + ${batches} - 1) / ${batches}")
      set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${even_size})
      # A batch names its files by their full paths, which must not reach __FILE__ if ccache is to
      # serve several checkouts. g++ takes the files for headers, with their unnamed namespaces.
      target_compile_options(${target} PRIVATE
        "$<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>"
        "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>")
    endif()
  endforeach()

  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(below IN LISTS folders)
    belay_batch_sources(${below})
  endforeach()
endfunction()
