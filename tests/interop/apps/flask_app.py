import hashlib

from flask import Flask, Response, redirect, request, url_for

app = Flask(__name__)


@app.get("/hello/<name>")
def hello(name):
    return {"name": name, "client": request.headers["X-Forwarded-For"]}


@app.post("/login")
def login():
    answer = redirect(url_for("hello", name=request.form["name"], _external=True))
    answer.set_cookie("a", "1")
    answer.set_cookie("b", "2")
    return answer


@app.put("/digest")
def digest():
    return hashlib.sha256(request.get_data()).hexdigest()


@app.get("/count")
def count():
    return Response(f"{number}\n" for number in range(1000))
