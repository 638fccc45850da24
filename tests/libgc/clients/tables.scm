;; Guile: a long-lived table beside short-lived trees and strings, with weak tables, guardians,
;; continuations and threads. Arguments: entries in the table, and rounds.
(use-modules (ice-9 threads) (ice-9 weak-vector) (srfi srfi-1))

(define entries (string->number (cadr (command-line))))
(define rounds (string->number (caddr (command-line))))

(define (tree depth)
  (if (zero? depth) '() (cons (tree (1- depth)) (tree (1- depth)))))
(define (nodes tree)
  (if (null? tree) 0 (+ 1 (nodes (car tree)) (nodes (cdr tree)))))
(define (entry n)
  (vector n (number->string n) (iota 8 n) (* 1.5 n) (expt 3 (+ 40 (modulo n 20)))))
(define (weight entry)
  (+ (string->number (vector-ref entry 1)) (apply + (vector-ref entry 2))
     (inexact->exact (floor (vector-ref entry 3))) (modulo (vector-ref entry 4) 1009)))

(define table (make-vector entries #f))
(define notes (make-weak-key-hash-table))
(define guardian (make-guardian))
(define guarded 0)
(define returned 0)

(define (replace! index n)
  (let ((new (entry n)))
    (vector-set! table index new)
    (when (zero? (modulo n 64))
      (hashq-set! notes new (list n))
      (guardian new)
      (set! guarded (1+ guarded)))))

(define (drain!)
  (let ((dead (guardian)))
    (when dead
      (unless (= (weight dead) (weight (entry (vector-ref dead 0)))) (error "spoiled" dead))
      (when (eq? dead (vector-ref table (modulo (vector-ref dead 0) entries))) (error "alive" dead))
      (set! returned (1+ returned))
      (drain!))))

(define (churn seed count)
  (let loop ((i 0) (sum 0))
    (if (= i count)
        sum
        (loop (1+ i)
              (+ sum (nodes (tree 10))
                 (call/cc (lambda (k) (k (length (map 1+ (iota 200 i))))))
                 (string-length (symbol->string (string->symbol (format-name (+ seed i))))))))))
(define (format-name n) (string-append "name-" (number->string n)))

(do ((n 0 (1+ n))) ((= n entries)) (replace! n n))
(define total
  (fold (lambda (round sum)
          (do ((i 0 (1+ i))) ((= i 200))
            (let ((n (+ entries (* 200 round) i))) (replace! (modulo n entries) n)))
          (drain!)
          (+ sum (churn round 50)))
        0 (iota rounds)))
(define threads
  (map (lambda (seed) (call-with-new-thread (lambda () (churn seed (+ 300 rounds))))) '(1 300)))

(format #t "churn ~a, threads ~a~%" total (map join-thread threads))
(define kept (make-weak-vector 1 (vector-ref table 0)))
(gc) (usleep 20000) (gc) (usleep 20000) (drain!) (gc)
(define live (vector->list table))
(define noted (filter (lambda (entry) (zero? (modulo (vector-ref entry 0) 64))) live))
(format #t "table ~a~%" (fold (lambda (entry sum) (+ sum (weight entry))) 0 live))
(format #t "notes intact ~a, weak vector ~a~%"
        (every (lambda (entry) (equal? (hashq-ref notes entry) (list (vector-ref entry 0)))) noted)
        (eq? (weak-vector-ref kept 0) (vector-ref table 0)))
(define dropped (- guarded (length noted)))
(format #t "guardian returned most ~a, notes shrank ~a~%"
        (> returned (* 0.8 dropped))
        (< (hash-fold (lambda (key value count) (1+ count)) 0 notes) (+ (length noted) (* 0.2 dropped))))
