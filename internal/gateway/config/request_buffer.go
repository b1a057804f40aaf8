package config

import (
	"errors"

	"github.com/fullbore-go/fullbore/internal/input/units"
)

// RequestBuffer says where the large bodies of routes with BufferRequest wait.
type RequestBuffer struct {
	// Dir is by default the system's folder for temporary files.
	Dir string `key:"dir,file"`
	// MaxDisk bounds all those bodies together. They never take more than half of the disk's free space.
	MaxDisk units.Size `key:"max_disk" default:"8GiB"`
}

func (b RequestBuffer) check(r *report) {
	if b.Dir == "" {
		return
	}
	switch err := checkRoot(b.Dir); {
	case errors.Is(err, errNoFolder):
		r.Addf("request_buffer.dir", "%s is not a folder", b.Dir)
	case err != nil:
		r.Addf("request_buffer.dir", "cannot use the folder for request bodies: %v", err)
	}
}
