€
"serveû
S
x0Placeholder*
_output_shapes

:*
dtype0*
shape
:
;
Tan/SinSinx0*
T0*
_output_shapes

:
;
Tan/CosCosx0*
T0*
_output_shapes

:
Q
Tan/truedivRealDivTan/SinTan/Cos*
T0*
_output_shapes

:
R
outputs/output_0IdentityTan/truediv*
T0*
_output_shapes

:"ª*w
serving_defaultd

x0
x0:0,
output_0 
outputs/output_0:0tensorflow/serving/predict