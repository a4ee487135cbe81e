weir_test(json_reader SOURCES reader.c USES weir_json)
weir_test(json_against_cjson SOURCES against_cjson.c USES weir_json cjson)
