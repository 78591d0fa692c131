package loop

// failure carries an error from the store or the state machine up to the
// loop, through raft if need be. Nothing can be done about one but to stop.
type failure struct{ error }

// Must ends the round, and stops the loop for good, unless err is nil.
func Must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Catch runs work outside any round, and returns the error that Must ended it with, if any.
func Catch(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}
