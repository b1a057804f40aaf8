package yamlfile

import "reflect"

// InputFiles lists the files that the fields below v name, except those that are written to.
func InputFiles[T any](v *T) []string { return appendFiles(nil, reflect.ValueOf(v), false) }

func appendFiles(files []string, v reflect.Value, isFile bool) []string {
	switch v.Kind() {
	case reflect.Pointer:
		return appendFiles(files, v.Elem(), isFile)
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			files = appendFiles(files, item, isFile)
		}
	case reflect.Struct:
		for _, f := range FieldsOf(v.Type()) {
			files = appendFiles(files, v.Field(f.Index), f.File && !f.output && !f.folder)
		}
	case reflect.String:
		if isFile && v.Len() > 0 {
			files = append(files, v.String())
		}
	}
	return files
}
