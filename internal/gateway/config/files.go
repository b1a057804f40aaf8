package config

import "reflect"

// Files lists what a gateway reads: the file that c came from, if any, and the files that it names.
// The access log is not among them.
func Files(c *Config) []string {
	var files []string
	if c.source != nil {
		files = append(files, c.source.file)
	}
	return appendFiles(files, reflect.ValueOf(c), false)
}

func appendFiles(files []string, v reflect.Value, named bool) []string {
	switch v.Kind() {
	case reflect.Pointer:
		return appendFiles(files, v.Elem(), named)
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			files = appendFiles(files, item, named)
		}
	case reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			if v.Type() != reflect.TypeFor[AccessLog]() {
				files = appendFiles(files, v.Field(f.index), f.file)
			}
		}
	case reflect.String:
		if named && v.Len() > 0 {
			files = append(files, v.String())
		}
	}
	return files
}
