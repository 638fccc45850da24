;; ECL: a long-lived table beside short-lived trees and strings, with weak tables, weak pointers,
;; finalizers and threads. Arguments: entries in the table, and rounds.
(defparameter *entries* (parse-integer (first (last (ext:command-args) 2))))
(defparameter *rounds* (parse-integer (first (last (ext:command-args)))))

(defun entry (n)
  (vector n (princ-to-string n) (make-list 8 :initial-element n) (* 1.5d0 n)
          (expt 3 (+ 40 (mod n 20)))))
(defun weight (entry)
  (+ (parse-integer (aref entry 1)) (reduce #'+ (aref entry 2)) (floor (aref entry 3))
     (mod (aref entry 4) 1009)))
(defun tree (depth) (when (plusp depth) (cons (tree (1- depth)) (tree (1- depth)))))

(defparameter *table* (make-array *entries*))
(defparameter *notes* (make-hash-table :test 'eq :weakness :key))
(defparameter *pointers* nil)
(defparameter *finalized* (list 0))
(defparameter *spoiled* nil)

(defun finalize (entry)
  (unless (= (weight entry) (weight (entry (aref entry 0)))) (setf *spoiled* t))
  (mp:atomic-incf (car *finalized*)))

(defun replace-entry (n)
  (let ((new (entry n)))
    (setf (aref *table* (mod n *entries*)) new)
    (when (zerop (mod n 64))
      (setf (gethash new *notes*) n)
      (push (cons n (ext:make-weak-pointer new)) *pointers*)
      (ext:set-finalizer new #'finalize))))

(defparameter *model* (tree 10))
(defun churn (seed count)
  (loop for i below count
        sum (+ (length (copy-tree *model*))
               (length (mapcar #'1+ (make-list 200 :initial-element i)))
               (length (concatenate 'string "name-" (princ-to-string (+ seed i)))))))

(dotimes (n *entries*) (replace-entry n))
(format t "churn ~a~%"
        (loop for round below *rounds*
              do (dotimes (i 200) (replace-entry (+ *entries* (* 200 round) i)))
              sum (churn round 50)))
(format t "threads ~a~%"
        (mapcar #'mp:process-join
                (mapcar (lambda (seed) (mp:process-run-function seed #'churn seed (+ 300 *rounds*)))
                        '(1 300))))
(dotimes (i 3) (ext:gc t))
(format t "table ~a~%" (loop for entry across *table* sum (weight entry)))
(format t "notes intact ~a~%"
        (loop for entry across *table*
              always (or (plusp (mod (aref entry 0) 64))
                         (eql (gethash entry *notes*) (aref entry 0)))))
(let ((dropped (remove (* 200 *rounds*) *pointers* :key #'car :test #'<=)))
  (format t "pointers intact ~a, most others cleared ~a, most finalized ~a, spoiled ~a~%"
          (loop for (n . pointer) in *pointers*
                always (or (< n (* 200 *rounds*))
                           (eq (ext:weak-pointer-value pointer) (aref *table* (mod n *entries*)))))
          (< (count-if #'ext:weak-pointer-value dropped :key #'cdr) (* 0.2 (length dropped)))
          (> (car *finalized*) (* 0.8 (length dropped)))
          *spoiled*))
(ext:quit 0)
