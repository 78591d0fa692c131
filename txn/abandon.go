package txn

// Abandon aborts the open transactions that this node began in a project or, for "", in any.
func (c *Coordinator) Abandon(project string) {
	c.open.mu.Lock()
	defer c.open.mu.Unlock()
	for _, t := range c.open.byName {
		if project == "" || t.project == project {
			t.abandon(c.Sched.Now())
		}
	}
}
