package main

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// servingFiles compares fullbore with nginx, which keeps the file open and trusts it for a minute.
func servingFiles(t traffic, bar float64) func(*rig) error {
	return func(r *rig) (err error) {
		s := struct {
			site
			Folder string
		}{site{traffic: t, Capacity: usualCapacity}, filepath.Join(r.dir, "site")}
		target, size := smallTarget, int(r.reply)
		if t.Bulk {
			target, size = bulkTarget, bulkSize
		}
		if err := writeDeployed(s.Folder, target, size); err != nil {
			return err
		}
		args := []string{"serve", "--files", s.Folder}
		if t.TLS {
			s.Certificate, err = r.writeCertificate()
			if err != nil {
				return err
			}
			args = append(args, "--tls-cert", s.Certificate, "--tls-key", s.Certificate)
		}
		gateway, err := r.startFullbore(r.cores.subject, args...)
		if err != nil {
			return err
		}
		s.Listen, err = freeAddress()
		if err != nil {
			return err
		}
		nginx, err := r.startFromFile(r.cores.subject, s.Listen, "files.conf", s, r.nginxCommand("nginx")...)
		if err != nil {
			return err
		}
		return r.compare(bar, r.through("fullbore", gateway, t), r.through("nginx", nginx, t))
	}
}

// writeDeployed writes the file for a target, and dates it back: one that has just changed is served with more care.
func writeDeployed(folder, target string, size int) error {
	name, _, _ := strings.Cut(target, "?")
	path, deployed := filepath.Join(folder, name), time.Now().Add(-time.Hour)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
		return err
	}
	return os.Chtimes(path, deployed, deployed)
}
