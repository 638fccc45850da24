;; server.c's protocol in Guile, with a thread for each connection: `guile server.scm SOCKET`.
;; A value is a list of strings, newest first. Lengths live in a weak table, and old values pass
;; through a guardian, so that disappearing links and finalizers are at work too.
(use-modules (ice-9 match) (ice-9 rdelim) (ice-9 threads))

(define table (make-hash-table))
(define lengths (make-weak-key-hash-table))
(define guardian (make-guardian))
(define lock (make-mutex))

(define (length-of value)
  (if (null? value) 0 (hashq-ref lengths value)))

(define (store! key text older)
  (let ((value (cons (string-copy text) older)))
    (hashq-set! lengths value (+ (string-length text) (length-of older)))
    (hash-set! table (string-copy key) value)
    (length-of value)))

(define (bury! value)
  (guardian (vector value (length value)))
  (let check ((dead (guardian)))
    (match dead
      (#f #t)
      (#((and pieces ((? string?) ...)) count)
       (unless (= count (length pieces)) (error "a guarded value changed"))
       (check (guardian))))))

(define (number-reply mark number)
  (string-append mark (number->string number) "\r\n"))

(define (execute words)
  (match words
    (("SET" key text) (store! key text '()) "+OK\r\n")
    (("APPEND" key text) (number-reply ":" (store! key text (hash-ref table key '()))))
    (("DEL" key) (match (hash-remove! table key)
                   (#f ":0\r\n")
                   ((_ . value) (bury! value) ":1\r\n")))
    (("GET" key) (match (hash-ref table key)
                   (#f "$-1\r\n")
                   (value (string-append (number-reply "$" (length-of value))
                                         (string-concatenate-reverse value) "\r\n"))))))

(define (serve port)
  (setvbuf port 'block 65536)
  (set-port-encoding! port "ISO-8859-1")
  (let next ((replies '()))
    (match (read-line port)
      ((? eof-object?) (close-port port))
      ("PING" (display (string-concatenate-reverse replies "+PONG\r\n") port)
              (force-output port)
              (next '()))
      ("FORK" (next (cons (number-reply ":" (system* "true")) replies)))
      (line (next (cons (with-mutex lock (execute (string-split line #\space))) replies))))))

(define listener (socket AF_UNIX SOCK_STREAM 0))
(bind listener AF_UNIX (cadr (command-line)))
(listen listener 128)
(while #t
  (let ((port (car (accept listener))))
    (call-with-new-thread (lambda () (serve port)))))
