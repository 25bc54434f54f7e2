package worker

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestACommandWithTooManyValuesIsRefusedAsItIsRead(t *testing.T) {
	body := `{"context": {"a": [` + strings.Repeat("0,", 1_000_000) + `0]}}`
	c := &call{r: httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))}
	if _, err := c.readOrder(); err == nil || !strings.Contains(err.Error(), "values") {
		t.Errorf("got %v", err)
	}
}
