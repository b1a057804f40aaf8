// Thumbnails shrinks pictures on several goroutines, and stores them in order on one. Its CPU profile points at the
// wrong function: see docs/causal-tutorial.md.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/jpeg"
	"log"
	"time"

	"github.com/fullbore-go/fullbore/causal"
)

var (
	duration    = flag.Duration("d", time.Hour, "how long to work")
	rough       = flag.Bool("rough", false, "resize from every second row, which halves that work")
	encodeEarly = flag.Bool("encode-early", false, "encode on the workers, not on the goroutine that stores")
)

const side, scale = 160, 10

type thumbnail struct {
	picture *image.Gray
	encoded []byte
}

func main() {
	flag.Parse()
	original := image.NewGray(image.Rect(0, 0, side*scale, side*scale))
	for i := range original.Pix {
		original.Pix[i] = byte(i * i >> 20)
	}
	thumbnails := make(chan thumbnail)
	for range 2 {
		go work(original, thumbnails)
	}
	stored := 0
	for began := time.Now(); time.Since(began) < *duration; stored++ {
		t := <-thumbnails
		if t.encoded == nil {
			t.encoded = encode(t.picture)
		}
		store(t.encoded)
		causal.Progress("thumbnails")
	}
	fmt.Printf("%.0f thumbnails a second\n", float64(stored)/duration.Seconds())
}

func work(original *image.Gray, thumbnails chan<- thumbnail) {
	for {
		t := thumbnail{picture: resize(original)}
		if *encodeEarly {
			t.encoded = encode(t.picture)
		}
		thumbnails <- t
	}
}

// resize takes the mean of each square of pixels.
func resize(original *image.Gray) *image.Gray {
	small, step := image.NewGray(image.Rect(0, 0, side, side)), 1
	if *rough {
		step = 2
	}
	for i := range small.Pix {
		sum, corner := 0, original.PixOffset(i%side*scale, i/side*scale)
		for row := 0; row < scale; row += step {
			for _, pixel := range original.Pix[corner+row*original.Stride:][:scale] {
				sum += int(pixel)
			}
		}
		small.Pix[i] = byte(sum * step / (scale * scale))
	}
	return small
}

func encode(picture *image.Gray) []byte {
	var out bytes.Buffer
	if err := jpeg.Encode(&out, picture, &jpeg.Options{Quality: 95}); err != nil {
		log.Fatal(err)
	}
	return out.Bytes()
}

// store stands for a write to a database, which takes time but no CPU.
func store([]byte) { time.Sleep(2 * time.Millisecond) }
