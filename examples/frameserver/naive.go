package main

import "io"

func answerNaively(stream io.ReadWriter) error {
	for {
		body, err := readFrame(stream)
		if err != nil {
			return err
		}
		ack := make([]byte, ackSize)
		if err := acknowledge(ack, body); err != nil {
			return err
		}
		if _, err := stream.Write(ack); err != nil {
			return err
		}
	}
}

func readFrame(stream io.Reader) ([]byte, error) {
	length := make([]byte, lengthSize)
	if _, err := io.ReadFull(stream, length); err != nil {
		return nil, err
	}
	size, err := bodySize(length)
	if err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err = io.ReadFull(stream, body)
	return body, err
}
