# Writes `output`, which has a call of `entry` for each line of the table. See cpp/linalg/tuning.cc.
function(shoal_embed_tuning table output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${table}")
  file(STRINGS "${table}" lines REGEX "^[^#]")
  list(POP_FRONT lines)
  list(TRANSFORM lines REPLACE "([a-z][a-z0-9_]*)" "\"\\1\"")
  list(JOIN lines "),\nentry(" calls)
  file(CONFIGURE OUTPUT "${output}" CONTENT "entry(${calls}),\n")
endfunction()
