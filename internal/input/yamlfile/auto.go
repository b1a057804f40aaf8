package yamlfile

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// Auto is what the word auto is read as, in a number with that option. It is not -1, which people write for "no limit".
const Auto = math.MinInt32

func setNumberOrAuto(v reflect.Value, text string) error {
	if strings.EqualFold(text, "auto") {
		v.SetInt(Auto)
		return nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n == Auto {
		return fmt.Errorf("%q is neither a whole number nor auto", text)
	}
	v.SetInt(int64(n))
	return nil
}

// allowingAuto lets Auto pass the check of a number.
func allowingAuto(check checkFunc) checkFunc {
	return func(r *Report, v reflect.Value, at Path, key string) {
		if v.Int() != Auto {
			check(r, v, at, key)
		}
	}
}
