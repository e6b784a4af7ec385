package servers

import (
	"fmt"
	"io"
	"net"
	"sync"
)

// Proxy forwards a loopback port to another, so that a test can cut its connections.
type Proxy struct {
	Port     int
	listener net.Listener
	mu       sync.Mutex
	open     map[net.Conn]bool
}

// NewProxy starts a proxy to a loopback port. wrap, if given, wraps the listener, as for TLS.
func NewProxy(to int, wrap func(net.Listener) net.Listener) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Port: listener.Addr().(*net.TCPAddr).Port, listener: listener, open: map[net.Conn]bool{}}
	if wrap != nil {
		listener = wrap(listener)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.forward(client, to)
		}
	}()
	return p, nil
}

func (p *Proxy) forward(client net.Conn, to int) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", to))
	if err != nil {
		return
	}
	p.mu.Lock()
	p.open[server] = true
	p.mu.Unlock()
	go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
	_, _ = io.Copy(client, server)
	_ = server.Close()
	p.mu.Lock()
	delete(p.open, server)
	p.mu.Unlock()
}

// Cut closes every connection. New ones still get through.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.open {
		_ = conn.Close()
	}
}

// Close cuts every connection and stops listening.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
}
